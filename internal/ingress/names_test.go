package ingress

import (
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"pgregory.net/rapid"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/ingress/group"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

func TestGroupName_BuiltinProxyServiceID(t *testing.T) {
	t.Parallel()
	empty := newTestJob(t, newBuiltinProxySettings())
	rapid.Check(t, func(t *rapid.T) {
		group := rapid.StringMatching(`[a-z;&|<>() $#?*/.é-]{1,12}`).Filter(func(name string) bool {
			return CheckText(name) == nil && CheckGroupName(name) == nil
		}).Draw(t, "group")
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-z0-9-]{1,55}`).Filter(func(name string) bool {
			return CheckName(name) == nil
		}),
			2, 2, rapid.ID).Draw(t, "names")

		job := mustAddServices(t, empty, newTCPService(names[0], 5432).withGroup(group))
		job = mustEditService(t, job, names[0], func(s *Service) { s.Name, s.Destination.Name = names[1], "other" })
		job = mustEditService(t, job, names[1], func(s *Service) { s.Port = 5000 })
		args := jobspec.GetStrings(jobspec.FindFirst(jobspec.FindGroup(job, group).Services, jobspec.HasSidecar).Connect.SidecarTask.Config,
			"args")
		assertEqual(t, "the proxy's service", args[len(args)-1],
			"_nomad-task-${NOMAD_ALLOC_ID}-group-"+group+"-traefik-"+names[1]+"-"+names[1])
		assertEqualJSON(t, "the job without the service", mustRemoveService(t, job, names[1]), empty)
	})
}

func TestGroupName_NoShellInjectionInUnmanagedSidecar(t *testing.T) {
	t.Parallel()
	job := editGroupManually(runUnmanagedJob(t, "one-sidecar"), "proxy", func(g *api.TaskGroup) {
		g.Services[0].Connect.SidecarTask.Config["args"] = []string{
			"-c", "exec consul connect proxy -sidecar-for " + group.ServiceIDPrefix + "x",
		}
	})
	_, _, err := AddService(job, newTCPService("db", 0).withGroup("a;b"))
	assertEqual(t, "group", requireErrorAs[*group.Error](t, err).Group, "a;b")
	mustAddServices(t, job, newTCPService("db", 0).withGroup("a.b"))
}

func TestJobAndGroupName_RejectsUnusableNames(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("a", MaxLabelLength+1)
	filterRejected := func(check func(string) error, names ...string) []string {
		return slices.DeleteFunc(names, func(name string) bool { return check(name) == nil })
	}
	assertEqual(t, "jobs",
		filterRejected(CheckJobName, "edge/services", "services", "edge/web", "a/periodic/force", "..", "a=b", "A;b", long),
		[]string{"edge/services", "a/periodic/force", "..", "a=b", long})
	assertEqual(t, "groups", filterRejected(CheckGroupName, "a;b", "a b", "a/b", "a//b", "a/../b", "Web", "a=b", long),
		[]string{"a//b", "a/../b", "Web", "a=b", long})
}
