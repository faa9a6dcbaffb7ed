package validation_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik/validation"
)

func TestCheckMiddlewares(t *testing.T) {
	for names, expected := range map[string]string{
		"sso@file| cors@consulcatalog |SSO@File": "<nil>",
		"sso":                                    "write sso@file",
		"sso@file,cors@file":                     "element of its own",
		"":                                       "not one middleware's name",
		"a\nb@file":                              "not one middleware's name",
		"sso@file|sso@FILE":                      "twice",
		"shop_auth@plugin-ingress":               "internal middleware",
	} {
		if got := fmt.Sprint(validation.CheckMiddlewares(strings.Split(names, "|"))); !strings.Contains(got, expected) {
			t.Errorf("%q: got %q, expected %q", names, got, expected)
		}
	}
}
