package join

import (
	"bufio"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
)

// logTimeout limits the wait for an agent's log stream, which a proxy may buffer. Consul flushes it every 200 ms.
const logTimeout = time.Second

var nameConflictPattern = regexp.MustCompile(`Node name conflicts with another node at (\S+)\. `)

// watchNameConflict streams the agent's log until ctx is done. The returned function reads the log through joinCount
// accepted joins, and returns errNameConflict if one of them found another agent with the same node name.
//
// The catalog also shows most name conflicts, but not on the WAN, without a leader, for a server that the leader
// ignores, or to the agent_recovery token.
func watchNameConflict(ctx context.Context, agent *client.Agent) (checkConflict func(joinCount int) error, err error) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(logTimeout, cancel)
	log, err := agent.Stream(ctx, "/v1/agent/monitor?loglevel=info")
	timer.Stop()
	if err != nil {
		return func(int) error { return nil }, err
	}
	context.AfterFunc(ctx, func() { log.Close() })

	return func(joinCount int) error {
		timer.Reset(logTimeout)
		for lines := bufio.NewScanner(log); joinCount > 0 && lines.Scan(); {
			if match := nameConflictPattern.FindStringSubmatch(lines.Text()); match != nil {
				return fmt.Errorf("%w, at %s", errNameConflict, match[1])
			}
			if strings.Contains(lines.Text(), "AN) joined") {
				joinCount--
			}
		}
		return nil
	}, nil
}
