package plugin

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// loadConsulEnvironment returns the CONSUL_* variables of a Connect-native task. Nomad omits them at every second start
// of a task, since it treats those of the previous start as user-defined. So they are saved for the next start.
func loadConsulEnvironment(secrets string) (map[string]string, error) {
	current := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "CONSUL_") {
			current[name] = value
		}
	}
	path := filepath.Join(secrets, "consul.json")
	saved := map[string]string{}
	logError(readJSON(path, &saved))
	if len(saved) > 0 && isSubset(current, saved) {
		return saved, nil
	}
	if current["CONSUL_HTTP_ADDR"] == "" {
		return nil, errors.New("the task has no CONSUL_HTTP_ADDR. Nomad sets it at every second start of a Connect-native task, " +
			"so a restart fixes this")
	}
	logError(replaceFile(path, encode(current)))
	return current, nil
}

func isSubset(subset, superset map[string]string) bool {
	for name, value := range subset {
		if superset[name] != value {
			return false
		}
	}
	return true
}
