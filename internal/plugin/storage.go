package plugin

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/plugin/protocol"
)

// A storage manages the files that outlast a restart of the task. Only the event loop uses it.
type storage struct {
	local, secrets                                       string
	statusPath, variablePath, destinationsPath, keysPath string

	// unsaved has the text of each file that still has to be written, by path.
	unsaved map[string][]byte
	log     *limitedLog
}

func newStorage(local, secrets string) *storage {
	return &storage{
		local: local, secrets: secrets, unsaved: map[string][]byte{}, log: &limitedLog{},
		statusPath: filepath.Join(local, protocol.StatusFile), variablePath: filepath.Join(local, protocol.SavedVariableFile),
		destinationsPath: filepath.Join(local, "instances.json"), keysPath: filepath.Join(secrets, "keys.json"),
	}
}

// restore fills in with what an earlier run has saved, and removes that run's status. It skips a corrupt file.
func (s *storage) restore(in *inputs) {
	logError(removeFile(s.statusPath))
	destinations := map[string]destination{}
	logError(readJSON(s.destinationsPath, &destinations))
	for key, saved := range destinations {
		in.destinations[key] = newDestination(saved.Index, saved.Instances)
	}
	savedKeys := keys{}
	logError(readJSON(s.keysPath, &savedKeys))
	in.keys = savedKeys

	paths, err := filepath.Glob(filepath.Join(s.local, "*.htpasswd"))
	logError(err)
	for _, path := range paths {
		if text, err := os.ReadFile(path); err == nil {
			in.usersFiles[filepath.Base(path)] = string(text)
		}
	}
	saved := protocol.SavedVariable{}
	logError(readJSON(s.variablePath, &saved))
	if saved.Text == "" {
		return
	}
	routes, err := parseVariableText(saved.Text, in.settings)
	if err != nil {
		logError(fmt.Errorf("cannot use %s: %w", s.variablePath, err))
		return
	}
	in.variable = &routesVersion{routes: routes, saved: saved, isRestored: true}
}

// flush writes the unsaved files, and reports whether all succeeded. The status is last, so that a restart keeps what
// it reports.
func (s *storage) flush() bool {
	for _, path := range []string{s.keysPath, s.destinationsPath, s.variablePath, s.statusPath} {
		if len(s.unsaved[path]) > 0 && s.write(path, s.unsaved[path]) == nil {
			delete(s.unsaved, path)
		}
	}
	return len(s.unsaved) == 0
}

func (s *storage) write(path string, text []byte) error {
	err := replaceFile(path, text)
	// The secrets directory is small, and the old file may have a key that must be deleted.
	if err != nil && path == s.keysPath && removeFile(path) == nil {
		err = replaceFile(path, text)
	}
	if err != nil {
		s.log.logError(fmt.Errorf("cannot save %s: %w", path, err))
	}
	return err
}

// syncUsersFiles changes the htpasswd files from current to desired, and returns those that are then on disk.
func (s *storage) syncUsersFiles(current, desired map[string]string) (map[string]string, error) {
	written := map[string]string{}
	var failure error
	for name, text := range desired {
		if existing, exists := current[name]; !exists || existing != text {
			if err := s.write(filepath.Join(s.local, name), []byte(text)); err != nil {
				failure = err
				continue
			}
		}
		written[name] = text
	}
	for name := range current {
		if _, isUsed := desired[name]; !isUsed {
			s.log.logError(removeFile(filepath.Join(s.local, name)))
		}
	}
	return written, failure
}

// readJSON leaves target unchanged if the file does not exist.
func readJSON(path string, target any) error {
	text, err := os.ReadFile(path)
	if os.IsNotExist(err) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(text, target)
	}
	if err != nil {
		return fmt.Errorf("cannot use %s: %w", path, err)
	}
	return nil
}

// replaceFile writes a file atomically.
func replaceFile(path string, text []byte) error {
	temporary := path + ".new"
	if err := os.WriteFile(temporary, text, 0o600); err != nil {
		_ = os.Remove(temporary) // The write's error is the one to report.
		return err
	}
	return os.Rename(temporary, path)
}

func removeFile(path string) error {
	if err := os.Remove(path); !os.IsNotExist(err) {
		return err
	}
	return nil
}
