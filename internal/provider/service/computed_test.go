package service

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobclient"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider/framework"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/traefik"
)

func TestServicePlan_ComputedAttributes(t *testing.T) {
	ref := jobclient.Ref{Name: "ingress", Namespace: "default"}
	current := ingress.Service{Name: "db", Group: "g", EntryPoint: "pg", ConsulService: "edge"}
	current.Port, current.UpstreamPort = 5432, 6000
	current.Protocol = traefik.TCP
	current.Destination.Name = "db"
	managed, imported := framework.PrivateData{InstanceID: "instance-id", Port: 5432}, framework.PrivateData{Port: 5432}

	for name, c := range map[string]struct {
		edit func(*servicePlan)
		// expected lists the destination, group, port, upstream port, entrypoint and Consul service.
		expected string
	}{
		"no change":             {func(*servicePlan) {}, "db g 5432 6000 pg edge"},
		"a creation":            {func(p *servicePlan) { p.state, p.private = model{}, framework.PrivateData{} }, "db ? ? ? db traefik-db"},
		"a new port":            {func(p *servicePlan) { p.config.Port = types.Int64Value(80) }, "db g 80 ? pg edge"},
		"an unknown port":       {func(p *servicePlan) { p.config.Port = types.Int64Unknown() }, "db g ? ? pg edge"},
		"a new group":           {func(p *servicePlan) { p.config.Group = types.StringValue("h") }, "db h 5432 ? db traefik-db"},
		"a rename":              {func(p *servicePlan) { p.config.Name = types.StringValue("new") }, "new g 5432 6000 new traefik-new"},
		"an unknown name":       {func(p *servicePlan) { p.config.Name = types.StringUnknown() }, "? g 5432 6000 ? ?"},
		"port removed manually": {func(p *servicePlan) { p.state.Port = types.Int64Null() }, "db g 5432 6000 db traefik-db"},
		"a rename after import": {func(p *servicePlan) {
			p.private, p.config.Name = imported, types.StringValue("new")
		}, "new g 5432 ? ? ?"},
	} {
		p := servicePlan{state: newModel(ref, current), private: managed}
		p.config.Identity = p.state.Identity
		c.edit(&p)
		m := p.fillComputed(p.config)
		got := fmt.Sprintln(m.Destination, m.Group, m.Port, m.UpstreamPort, m.EntryPoint, m.ConsulService)
		if got = strings.NewReplacer(`"`, "", "<unknown>", "?", "\n", "").Replace(got); got != c.expected {
			t.Errorf("%s: got %s, expected %s", name, got, c.expected)
		}
	}
}
