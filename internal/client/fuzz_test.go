package client

import "testing"

func FuzzParseAddress_RoundTrip(f *testing.F) {
	for _, seed := range []string{"Consul:9500\n", "::1", "user:p%2Fw@10.0.0.1", "https://gateway/consul/", "unix:///run/consul.sock"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, err := parseAddress(text, "http", "8500")
		if err != nil {
			return
		}
		formatted := formatWithoutCredentials(address)
		if reparsed, err := parseAddress(formatted, "http", "8500"); err != nil || reparsed.String() != formatted {
			t.Fatalf("got %s, %v, expected %s", reparsed, err, formatted)
		}
	})
}
