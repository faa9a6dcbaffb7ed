package acceptance

import (
	"fmt"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

// These tests reuse a name that the same workspace holds or previously held, and follow the diagnostic's next step.

func TestAccService_ResourceAddressChange(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	formatThirtyServices := func(label string) string {
		return s.formatLabeledService(label, "count = 30\nname = \"s${count.index}\"\nport = 3000 + 2 * count.index")
	}
	expected := map[string]int{}
	for i := range 30 {
		expected[fmt.Sprint("s", i)] = 3000 + 2*i
	}
	w := s.NewWorkspace().Write(formatThirtyServices("old"))
	w.Apply()

	if result := w.Write(formatThirtyServices("new")).TryRun("apply"); result.Err != nil {
		s.requireDiagnostic(result.Errors, "Service already exists", "apply again after it is destroyed")
		w.Apply()
	}
	s.requireServices(expected)

	// Terraform's order is nondeterministic, so -target forces a create to run before the destroy that it depends on.
	result := w.Write(formatThirtyServices("newer")).TryRun("apply", "-target=ingress_service.newer[0]")
	s.requireDiagnostic(result.Errors, "Service already exists", "apply again after it is destroyed", "moved block")
	w.Write(formatThirtyServices("newer") + "moved {\nfrom = ingress_service.new\nto = ingress_service.newer\n}")
	s.requireNoJobWrite(func() { w.Apply() })
	s.requireServices(expected)
}

func TestAccService_CreateBeforeDestroyRejected(t *testing.T) {
	fixture.SkipUnlessSlow(t)
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	w := s.NewWorkspace().Write(s.formatService("db", 5432, "lifecycle { create_before_destroy = true }"))
	w.Apply()
	s.requireDiagnostic(w.TryRun("apply", "-replace=ingress_service.db").Errors, "Service already exists",
		"create_before_destroy, remove that setting")

	w.Write(s.formatService("db", 5432)).Apply("-replace=ingress_service.db")
	s.requireServices(map[string]int{"db": 5432})
}

func TestAccService_NameSwapInTwoSteps(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	formatServices := func(first, second string) string {
		return s.formatLabeledService("first", "name = %q\nport = 3000", first) +
			s.formatLabeledService("second", "name = %q\nport = 4000", second)
	}
	w := s.NewWorkspace().Write(formatServices("a", "b"))
	w.Apply()
	s.requireApplyRejected(w.Write(formatServices("b", "a")), "Names cannot be swapped", "name", "two steps")

	w.Write(formatServices("spare", "b")).Apply()
	w.Write(formatServices("b", "a")).Apply()
	s.requireServices(map[string]int{"b": 3000, "a": 4000})
}

func TestAccService_JobRevertReported(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	config := s.formatService("db", 5432)
	w := s.NewWorkspace().Write(config)
	w.Apply()
	before := s.getJobVersion()
	w.Apply("-replace=ingress_service.db")
	_, _, err := s.Nomad.Jobs().Revert(s.job, before, nil, nil, "", "")
	fixture.NoError(t, err)

	detail := s.requireDiagnostic(w.Plan().Warnings, "Job was reverted", "nomad job revert", "import {").Detail
	w.Apply("-refresh-only")
	_, block, _ := strings.Cut(detail, "import {")
	w.Write(config + "import {" + block).Apply()
	w.RequireEmptyPlan()
	s.requireServices(map[string]int{"db": 5432})
}

func TestAccService_ReplaceAndDestroyWithCorruptTemplate(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	w := s.NewWorkspace().Write(s.formatService("db", 5432))
	w.Apply()
	corruptTemplates := func(job *nomad.Job) {
		for _, template := range job.LookupTaskGroup("db").Tasks[0].Templates {
			*template.EmbeddedTmpl += "\n[[broken"
		}
	}

	s.editJobManually(corruptTemplates)
	w.Apply("-replace=ingress_service.db")
	s.requireServices(map[string]int{"db": 5432})
	s.editJobManually(corruptTemplates)
	w.Destroy()
	s.requireServices(nil)
}
