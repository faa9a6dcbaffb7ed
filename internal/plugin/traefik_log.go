package plugin

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// maxLogReadBytes bounds one read of a log file.
const maxLogReadBytes = 4 << 20

// A logReader reads the new lines of the task's log files, which Nomad keeps in the allocation directory.
type logReader struct {
	pattern string
	offsets map[string]int64
}

func newLogReader(pattern string) *logReader {
	l := &logReader{pattern: pattern, offsets: map[string]int64{}}
	for _, path := range l.listFiles() {
		if info, err := os.Stat(path); err == nil {
			l.offsets[path] = info.Size()
		}
	}
	return l
}

func (l *logReader) listFiles() []string {
	paths, err := filepath.Glob(l.pattern)
	logError(err)
	return paths
}

var (
	colorPattern      = regexp.MustCompile("\x1b\\[[0-9;]*m")
	fileErrorPattern  = regexp.MustCompile(`(ERR |"message":")(Error occurred during watcher callback|Error while building configuration)`)
	errorFieldPattern = regexp.MustCompile(`error"?[=:]("(?:[^"\\]|\\.)*")`)
)

// readFileError returns the error of the file provider in the new lines, in Traefik's common format or in JSON.
func (l *logReader) readFileError() string {
	message := ""
	for _, path := range l.listFiles() {
		for _, line := range strings.Split(l.readNewLines(path), "\n") {
			if !strings.Contains(line, "Error ") {
				continue
			}
			plain := colorPattern.ReplaceAllString(line, "")
			if match := errorFieldPattern.FindStringSubmatch(plain); match != nil && fileErrorPattern.MatchString(plain) {
				message = protocol.Unquote(match[1])
			}
		}
	}
	return message
}

// readNewLines returns the complete lines since the last call. Nomad may remove a file at any time by rotation.
func (l *logReader) readNewLines(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, err := io.ReadAll(io.NewSectionReader(file, l.offsets[path], maxLogReadBytes))
	if err != nil {
		logError(fmt.Errorf("cannot read the task's log: %w", err))
	}
	lines := string(text)
	lines = lines[:strings.LastIndex(lines, "\n")+1]
	offset := l.offsets[path]
	l.offsets[path] = offset + int64(len(lines))
	return lines
}
