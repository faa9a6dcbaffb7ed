package editor

import (
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// A Source is one parsed document of a [Configuration].
type Source struct {
	// Name is a file's path, or a noun phrase for the command line or the environment.
	Name string
	Root *document.Node
	// IsFile is false for the command line and the environment, whose values have no types.
	IsFile bool
	// IsComplete is false if the document can have settings that Root lacks.
	IsComplete bool
}

// A Configuration is all that a process configures, as far as its job determines it.
type Configuration struct {
	Static Source
	// Dynamic has the files of the file provider, which may include Static.
	Dynamic []Source
	// Unread has a clause for each source that Traefik may load and that cannot be read. None quotes file content.
	Unread []string
}

// ReadConfiguration locates and parses the configuration of p. It returns an [UneditableError] if it cannot read the static
// configuration.
func ReadConfiguration(p Process) (Configuration, error) {
	c, err := loadConfig(p)
	if err != nil {
		return Configuration{}, err
	}
	result := Configuration{Static: c.static.export()}
	for _, s := range c.dynamic {
		result.Dynamic = append(result.Dynamic, s.export())
	}
	for _, err := range append(c.readErrs, c.dynamicErr) {
		// Source.IsComplete reports a partial file.
		if err != nil && !slices.Contains(result.Unread, err.Error()) && !strings.HasSuffix(err.Error(), document.ErrPartial.Error()) {
			result.Unread = append(result.Unread, err.Error())
		}
	}
	return result, nil
}

func (s *source) export() Source {
	file, isFile := s.Document.(*document.File)
	return Source{Name: s.name, Root: s.Root(), IsFile: isFile, IsComplete: !s.IsPartial() && (!isFile || file.IsComplete())}
}
