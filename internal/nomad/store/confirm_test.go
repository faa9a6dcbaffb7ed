package store

import (
	"testing"
)

func TestSummarizeEarlierDeployments_ByVersionAndStatus(t *testing.T) {
	const version = 3
	for name, c := range map[string]struct {
		deployments  []deployment
		successIndex uint64
		isActive     bool
	}{
		"none":                  {},
		"same or later version": {deployments: []deployment{{"successful", 3, 30}, {"running", 4, 40}}},
		"cancelled or failed":   {deployments: []deployment{{"cancelled", 2, 20}, {"failed", 1, 10}}},
		"running":               {deployments: []deployment{{"running", 2, 20}}, isActive: true},
		"paused":                {deployments: []deployment{{"paused", 0, 20}}, isActive: true},
		"latest success":        {deployments: []deployment{{"successful", 1, 25}, {"successful", 2, 20}}, successIndex: 25},
	} {
		successIndex, isActive := summarizeEarlierDeployments(c.deployments, version)
		if successIndex != c.successIndex || isActive != c.isActive {
			t.Errorf("%s: got %d and %t, expected %d and %t", name, successIndex, isActive, c.successIndex, c.isActive)
		}
	}
}
