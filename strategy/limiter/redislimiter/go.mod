module github.com/holdfast/holdfast/strategy/limiter/redislimiter

go 1.26.0

require (
	github.com/jonboulle/clockwork v0.5.0
	github.com/redis/go-redis/v9 v9.24.0
	github.com/holdfast/holdfast v0.0.0-20270101083239-ceb417fed5e4
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/maypok86/otter/v2 v2.4.0 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	go.yaml.in/yaml/v4 v4.0.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/holdfast/holdfast => ../../..
