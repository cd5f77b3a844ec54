worker: comity worker
api: env COMITY_HEALTH_PORT= comity api --port $PORT
console: comity console --port $PORT
