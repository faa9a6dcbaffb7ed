// Command skipreport reads the output of `go test -json` and prints the number of skipped tests for each skip reason.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

func main() {
	counts, err := countSkipReasons(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		fmt.Printf("Skipped %3d: %s\n", counts[reason], strings.ReplaceAll(reason, "\n", "\n             "))
	}
}

type testKey struct{ Package, Test string }

// logPrefixPattern matches the file:line prefix of a test log message. The last message of a skipped test is its skip
// reason.
var logPrefixPattern = regexp.MustCompile(`^\s+\S+\.go:\d+: `)

func countSkipReasons(events io.Reader) (map[string]int, error) {
	counts, lastMessage := map[string]int{}, map[testKey]string{}
	for decoder := json.NewDecoder(events); ; {
		var event struct {
			testKey
			Action, Output string
		}
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return counts, nil
		} else if err != nil {
			return nil, err
		}
		switch {
		case event.Test == "": // Ignore package events: a package without tests is also reported as skipped.
		case event.Action == "skip":
			counts[lastMessage[event.testKey]]++
		case logPrefixPattern.MatchString(event.Output):
			lastMessage[event.testKey] = strings.TrimSpace(logPrefixPattern.ReplaceAllString(event.Output, ""))
		case strings.HasPrefix(event.Output, "        "):
			lastMessage[event.testKey] += "\n" + strings.TrimSpace(event.Output)
		}
	}
}
