package join

import (
	"errors"
	"net/netip"
	"testing"

	"pgregory.net/rapid"
)

func TestParseAddress_Normalizes(t *testing.T) {
	for text, expected := range map[string]string{
		"10.0.0.1":                 "10.0.0.1:8301",
		"\t10.0.0.1:9301\r\n":      "10.0.0.1:9301",
		"10.0.0.1:08301":           "10.0.0.1:8301",
		"::1":                      "[::1]:8301",
		"[::1]":                    "[::1]:8301",
		"[::1]:8302":               "[::1]:8302",
		"FD00:0:0::1":              "[fd00::1]:8301",
		"fd00::1:8302":             "[fd00::1:8302]:8301",
		"::ffff:10.0.0.1":          "10.0.0.1:8301",
		"consul":                   "consul:8301",
		"Consul.Example.COM.:8302": "consul.example.com.:8302",
		"stack_consul_1":           "stack_consul_1:8301",
		"1.consul":                 "1.consul:8301",
	} {
		address, err := ParseAddress(text)
		if got := address.withDefaultPort(8301).String(); err != nil || got != expected {
			t.Errorf("%q: got %q, %v; expected %q", text, got, err, expected)
		}
	}
}

func TestParseAddress_RejectsMalformedInput(t *testing.T) {
	for expected, texts := range map[error][]string{
		errInvalidAddress: {
			"", " ", ":8301", "http://10.0.0.1:8301", "10.0.0.0/24", "10.0.0.256", "10.0.1", "10.0.0.1,10.0.0.2",
			"10.0.0.1 10.0.0.2", "a..b", "[::1", "fe80::1%eth0", "host?wan", "host#x", "../leave", "{{ GetPrivateIP }}",
		},
		errInvalidPort: {"host:", "host:0", "host:65536", "host:-1", "host:serf", "[::1]:"},
	} {
		for _, text := range texts {
			if got, err := ParseAddress(text); !errors.Is(err, expected) {
				t.Errorf("%q: got %v, %v; expected %v", text, got, err, expected)
			}
		}
	}
}

func TestParseAddress_RoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		ip, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "ip"))
		expected := Address{ip.Unmap().String(), rapid.Uint16().Draw(t, "port")}
		if got, err := ParseAddress(expected.String()); err != nil || got != expected {
			t.Fatalf("got %v, %v; expected %v", got, err, expected)
		}
	})
}
