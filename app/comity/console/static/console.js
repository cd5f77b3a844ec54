// Keys, masking and local times. Every form also works without this file.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const on = (selector, type, listener) =>
  all(selector).forEach((element) => element.addEventListener(type, listener));
const page = document.body.classList;

const TYPING = "input:not([type=checkbox]), select";

document.addEventListener("keydown", (event) => {
  // A key that is held down must not decide the next case unseen.
  if (event.repeat || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = event.target.matches(TYPING);
  if (event.key === "Escape" || (event.key === "Enter" && event.target.name === "note")) {
    event.target.blur();
  } else if (!typing) {
    // On a keyboard with another script, a key counts by its place.
    const key = /^\w$/.test(event.key) ? event.key : event.code.replace(/^(Key|Digit)/, "");
    const labels = event.target.closest(".labels");
    const target =
      all("[data-key]").find((one) => one.dataset.key === key.toLowerCase()) ??
      (labels && all("input", labels)[key - 1]);
    if (!target) return;
    event.preventDefault();
    if (target.matches(TYPING)) target.focus();
    else target.click();
  }
});

let sent = false;
on("form[method=post]", "submit", (event) => {
  if (sent) event.preventDefault();
  sent = true;
});
addEventListener("pageshow", () => (sent = false));

// Each press moves on to the next message's labels.
let correcting = -1;
on("#correct", "click", () => {
  const sets = all(".labels");
  correcting = (correcting + 1) % sets.length;
  sets[correcting].querySelector("input").focus();
});
on(".labels", "change", ({ currentTarget: labels }) => {
  const changed = (box) => box.checked !== box.defaultChecked;
  const boxes = all("input", labels);
  labels.classList.toggle("dismissed", boxes.some(changed) && !boxes.some((box) => box.checked));
  page.toggle("relabelled", all(".labels input").some(changed));
});

on("#mask", "change", ({ target }) => {
  page.toggle("masked", target.checked);
  page.remove("revealed");
  document.cookie = `comity_mask=${target.checked ? "on" : "off"}; path=/; max-age=31536000`;
});
on("#reveal", "click", () => page.toggle("revealed"));
on(".text", "click", ({ currentTarget }) => currentTarget.classList.add("revealed"));

on("#filter", "change", ({ currentTarget }) => currentTarget.submit());

for (const mark of all("mark")) {
  const box = mark.closest(".text");
  box.scrollTop = mark.offsetTop - box.clientHeight / 3;
}

const clock = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
for (const time of all("time")) {
  time.title = time.textContent;
  time.textContent = clock.format(new Date(time.dateTime));
}

const languages = new Intl.DisplayNames("en", { type: "language" });
for (const element of all("[data-language]")) {
  const code = element.dataset.language;
  if (code !== "und" && /^[a-z]{2,3}$/.test(code)) element.textContent = languages.of(code);
}

if (all("[data-pending]").length && new URLSearchParams(location.search).get("done") === "sent") {
  setTimeout(() => document.activeElement.matches(TYPING) || sent || location.reload(), 1500);
}

// The link that `comity console` prints carries a name and a token.
for (const form of all("#sign-in")) {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has("token")) continue;
  history.replaceState(null, "", location.pathname);
  for (const name of ["name", "token"]) form.elements[name].value = given.get(name);
  form.querySelector("button").focus();
}
