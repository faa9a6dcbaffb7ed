package tfvalue

import (
	"testing"
	"time"
)

func TestFormatDuration_OmitsZeroUnits(t *testing.T) {
	for _, text := range []string{"0s", "500ms", "10s", "1m", "10m", "1m30s", "1h", "1h10m", "1h0m10s", "1000h"} {
		d, err := time.ParseDuration(text)
		if got := FormatDuration(d); got != text || err != nil {
			t.Errorf("got %s, %v, expected %s", got, err, text)
		}
	}
}
