"""FastAPI with XLM-R base in PyTorch: a plain `def` endpoint, run in FastAPI's thread pool."""

import sys

import taggers
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
tag = taggers.load("pytorch")


class Check(BaseModel):
    text: str


@app.post("/v1/check")
def check(request: Check) -> dict[str, float]:
    return dict(zip(taggers.LABELS, tag([request.text])[0], strict=True))


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[-1]), access_log=False)
