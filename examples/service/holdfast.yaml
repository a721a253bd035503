# Run the gateway in this folder: ADDR=127.0.0.1:8000 PAGE_PORT=9000 go run .
# It follows this file. main.go sends every request to the host "shop", and "clients" picks the backend by its path.
# A POST with no idempotency key gets a 502 if its replica dies, since it may have run.
# On SIGTERM the gateway finishes its requests and exits with status 1. The manual's guide to a service has a fuller shutdown.
version: 1
pipelines:
  users:
    - standard:
        attempt_timeout: 5s
        pool:
          endpoints:
            - {name: "http://users.shop.svc.cluster.local:8081", resolve: addresses, refresh: 1s}
  orders:
    - standard:
        pool:
          endpoints:
            - {name: "http://127.0.0.1:8082"}
            - {name: "http://127.0.0.1:8083"}
  site:
    - standard:
        pool:
          endpoints:
            - {name: "http://127.0.0.1:8084"}
server:
  routes:
    /orders/: {priority: critical}
clients:
  # The replicas of users have one record of idempotency keys, so a write with a key may move to another.
  shop/users/: {pipeline: users, share_credentials: true, share_idempotency_keys: true, max_replay_bytes: 65536}
  shop/orders/: {pipeline: orders, share_credentials: true, max_replay_bytes: 65536}
  # Without this entry, any other path would go to a real host called "shop".
  shop/: {pipeline: site, share_credentials: true}
