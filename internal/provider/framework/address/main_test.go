package address

import (
	"flag"
	"testing"
)

// TestMain sets a fixed seed for rapid. The -rapid.seed flag overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
