module keyrail/interop

go 1.23.0

require github.com/ovh/kmip-go v0.3.3
