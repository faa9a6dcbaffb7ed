package pool

import (
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

func FuzzRead_RoundTripAndDrift(f *testing.F) {
	f.Add(`${NOMAD_TASK_DIR} {{ env "A" }} \u0024 %s`, uint16(8), byte('x'))
	f.Add("é\n", uint16(900), byte('.'))
	f.Fuzz(func(t *testing.T, destination string, index uint16, replacement byte) {
		if !utf8.ValidString(destination) {
			return // Terraform strings are always valid UTF-8.
		}
		job := renderJob(t, newTestPool(t, Spec{SparePorts: 1}, newTCPService("db", 0, destination)))
		p, drift := readPool(t, job)
		if drift.Any() || p.Services[0].Destination.Name != destination {
			t.Fatalf("got pool %+v and drift %+v, expected an exact round trip", p, drift)
		}

		// An edit of the gzip header or of base64 padding bits can leave the state intact.
		text := []byte(getText(job))
		text[int(index)%len(text)] = replacement
		routes, _, _ := strings.Cut(getText(job), protocol.Separator)
		read, drift, err := Read(withText(job, string(text)), job.TaskGroups[0], testInstanceID)
		if err == nil && (!reflect.DeepEqual(read, p) || drift.Routes == strings.HasPrefix(string(text), routes)) {
			t.Fatalf("got pool %+v and drift %+v, expected an error, or the same pool with drift only for edited routes", read, drift)
		}
	})
}

func FuzzParseText_NeverQuotesText(f *testing.F) {
	const secret = "hunter2"
	for _, seed := range []string{"", ".", "null", `{"generation":1,"services":[{}]}`, `{"generation":"` + secret + `"}`, "." + secret} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		for _, text := range []string{input, protocol.Separator + protocol.Compress([]byte(input))} {
			state, _, err := parseText(text)
			if (err == nil) != (state.Generation > 0) || err != nil && strings.Contains(err.Error(), secret) {
				t.Fatalf("got generation %d and error %v, expected either a generation or an error without the text", state.Generation, err)
			}
		}
	})
}
