package framework

import (
	"context"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
)

type fakePrivateState string

func (s fakePrivateState) GetKey(context.Context, string) ([]byte, diag.Diagnostics) {
	return []byte(s), nil
}

func (fakePrivateState) SetKey(context.Context, string, []byte) diag.Diagnostics { return nil }

func TestLoadPrivate_RejectsMalformedData(t *testing.T) {
	for text, expected := range map[fakePrivateState]struct {
		PrivateData
		hasError bool
	}{
		"": {}, `{"mark":"m","port":80}`: {PrivateData: PrivateData{InstanceID: "m", Port: 80}}, `{"mark":7}`: {hasError: true},
	} {
		var diags diag.Diagnostics
		got := LoadPrivate[PrivateData](t.Context(), text, &diags)
		if got != expected.PrivateData || diags.HasError() != expected.hasError {
			t.Errorf("%q: got %+v with diagnostics %v, expected %+v", text, got, diags, expected)
		}
	}
}
