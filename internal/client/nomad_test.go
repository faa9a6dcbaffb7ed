package client

import "testing"

func TestNomad_IgnoresTerraformCloudNamespaceAndRegion(t *testing.T) {
	rec, url := startRecorder(t)
	t.Setenv("NOMAD_ADDR", url)
	t.Setenv("NOMAD_NAMESPACE", "runners")
	t.Setenv("NOMAD_REGION", "cloud")
	for _, c := range []struct {
		runID             string
		config            NomadConfig
		namespace, region string
	}{
		{"", NomadConfig{}, "runners", "cloud"},
		{"", NomadConfig{Namespace: "team", Region: "eu"}, "team", "eu"},
		{"run-1", NomadConfig{}, "default", ""},
		{"run-1", NomadConfig{Namespace: "team", Region: "eu"}, "team", "eu"},
	} {
		t.Setenv("TFC_RUN_ID", c.runID)
		query := rec.nextRequest(t, listNomadJobs(t.Context(), c.config)).URL.Query()
		got := NewNomad(c.config).Namespace()
		if got != c.namespace || query.Get("namespace") != got || query.Get("region") != c.region {
			t.Errorf("%+v: got namespace %q and query %v, expected namespace %q and region %q", c, got, query, c.namespace, c.region)
		}
	}
}

func TestNomad_NamespaceWithUnknownConfig(t *testing.T) {
	config := NomadConfig{Connection: Connection{Unknown: true}}
	if got := NewNomad(config).Namespace(); got != "default" {
		t.Errorf("unknown address: got namespace %q, expected \"default\"", got)
	}
	config.NamespaceUnknown = true
	if got := NewNomad(config).Namespace(); got != "" {
		t.Errorf("unknown namespace: got %q, expected an empty string", got)
	}
}
