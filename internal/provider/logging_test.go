package provider

import (
	"os"
	"strings"
	"testing"
)

func TestDisableSDKLogs_RespectsLogVariables(t *testing.T) {
	for _, c := range []struct{ name, value, expected string }{
		{"TF_LOG", "", "off"},
		{"TF_VAR_log", "trace", "off"},
		{"TF_LOG", "trace", ""},
		{"TF_LOG_PROVIDER", "debug", ""},
		{"TF_LOG_SDK_PROTO_DATA_DIR", "data", ""},
		{"TF_LOG_SDK_FRAMEWORK", "warn", "warn"},
	} {
		t.Run(c.name+"="+c.value, func(t *testing.T) {
			for _, variable := range append(os.Environ(), "TF_LOG_SDK_FRAMEWORK=", "TF_LOG_SDK_PROTO=") {
				if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TF_LOG") {
					t.Setenv(name, "")
				}
			}
			t.Setenv(c.name, c.value)
			if err := disableSDKLogs(); err != nil {
				t.Fatal(err)
			}
			if got := os.Getenv("TF_LOG_SDK_FRAMEWORK"); got != c.expected {
				t.Errorf("TF_LOG_SDK_FRAMEWORK: got %q, expected %q", got, c.expected)
			}
		})
	}
}
