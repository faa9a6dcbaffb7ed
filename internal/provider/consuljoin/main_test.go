package consuljoin

import (
	"flag"
	"testing"
)

// TestMain sets rapid's seed to 1, unless -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}
