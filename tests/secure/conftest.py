import subprocess

import pytest

from comity.local import conda_program


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A folder with a self-signed `cert` for loopback, its `key`, and `both` in one file."""
    folder = tmp_path_factory.mktemp("certificate")
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -keyout key -out cert"
    subprocess.run(
        [
            conda_program("openssl 3.*", "openssl"),
            *request.split(),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
        ],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    (folder / "both").write_text((folder / "key").read_text() + (folder / "cert").read_text())
    return folder
