package middleware

import (
	"net/http"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func TestAliasFilter_RemoveAliases(t *testing.T) {
	filter, err := newAliasFilter(&HeaderAliases{
		Names:    []string{"remote-user", " API_KEY", "X-Both", "X_Both", "X_Auth_Listed"},
		Patterns: []string{"^X-Auth-[A-Z]"},
	})
	fixture.NoError(t, err)
	for name, expectedRemoved := range map[string]bool{
		"Remote-User": false, "Remote_User": true, "REMOTE.USER": true, "remote~user": true,
		"RemoteUser": false, "Remote__User": false, "Remote_User_Id": false, "Un_related": false,
		"Api_Key": false, "api-key": true, "Api.Key": true,
		"X-Both": false, "X_Both": false, "X.Both": true,
		"X-Auth-Role": false, "x_auth_role": true, "X-Auth-Role_Id": true, "X_Auth": false, "X_Auth_Listed": false,
	} {
		header := http.Header{"Accept": {"*/*"}}
		header.Set(name, "value")
		filter.removeAliases(header)
		if removed := header.Get(name) == ""; removed != expectedRemoved || header.Get("Accept") == "" {
			t.Errorf("%s: the remaining headers are %v, expected removal: %t", name, header, expectedRemoved)
		}
	}
}
