worker: comity worker
api: comity api --port $PORT
console: comity console --port $PORT
