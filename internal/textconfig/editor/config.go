package editor

import (
	"cmp"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

const (
	taskDirVariable = "NOMAD_TASK_DIR"
	taskDir         = "/local"

	// maxDynamicFiles limits the number of dynamic configuration files. Their total size is limited to
	// document.MaxSize.
	maxDynamicFiles = 1000
	// maxPathLength is PATH_MAX on Linux.
	maxPathLength = 4096
)

// A source is one document of a configuration.
type source struct {
	document.Document
	name      string // used as the subject of error messages
	fileIndex int    // index in Process.Files, or -1
}

// A config is the effective configuration of a process, including the edits applied so far.
type config struct {
	process Process
	env     map[string]string // cache of expanded process.Env values
	static  *source
	dynamic []*source // files that the file provider loads; may include the static file
	index   *index    // built lazily by getIndex

	staticErr  error // non-nil if the static configuration cannot be edited
	dynamicErr error // non-nil if the file provider may load routes that are not in dynamic
	err        error // first edit error; once set, later edits are no-ops

	// readErrs has an error for each source that Traefik may load and that is in neither static nor dynamic.
	readErrs []error
}

// loadConfig parses the configuration of p. It returns an error only if no part of it can be read.
func loadConfig(p Process) (*config, error) {
	p.Files = slices.Clone(p.Files)
	c := &config{process: p, env: map[string]string{}}
	if err := c.loadStatic(); err != nil {
		return nil, err
	}
	if c.static.IsPartial() || isComputed(c.static.Root(), "entryPoints") {
		c.staticErr = newUneditableError("%s %v", c.static.name, document.ErrPartial)
		if len(c.listEntryPoints()) == 0 {
			return nil, c.staticErr
		}
	}
	if hasTraefik1Providers(c.static.Root()) {
		c.staticErr = newUneditableError("%s is written for Traefik 1", c.static.name)
	}
	c.loadDynamic()
	return c, nil
}

// loadStatic selects the static configuration source with Traefik's precedence: file, then flags, then environment.
func (c *config) loadStatic() error {
	args := c.process.Args
	flags, err := document.ParseFlags(args, c.lookupVariable)
	if err != nil {
		return newUneditableError("Traefik's command line %v", err)
	}
	if flags.Root().Find("c") != nil || flags.Root().Find("ec") != nil {
		return newUneditableError("Traefik is started by a shell command")
	}
	if configFile := flags.Root().Find("configFile").Text(); configFile != "" {
		if !document.IsKnown(configFile) {
			return newUneditableError("the name of Traefik's configuration file is known only when the task starts")
		}
		size := len(configFile)
		name := os.Expand(configFile, func(variable string) string {
			if size > maxPathLength {
				return ""
			}
			value := c.getenv(variable)
			size += len(value)
			return value
		})
		if size > maxPathLength {
			return newUneditableError("the name of Traefik's configuration file is longer than the limit of %d bytes", maxPathLength)
		}
		return c.loadStaticFile(toAbsolutePath(name))
	}

	home := cmp.Or(c.getenv("HOME"), "/root")
	for _, dir := range []string{"/etc/traefik", c.getenv("XDG_CONFIG_HOME"), home + "/.config", "/"} {
		for _, name := range []string{"traefik.toml", "traefik.yaml", "traefik.yml"} {
			candidate := toAbsolutePath(dir + "/" + name)
			if c.findFileIndex(candidate) >= 0 {
				c.staticErr = nil
				return c.loadStaticFile(candidate)
			}
			if c.staticErr == nil && c.isExternalPath(candidate) {
				c.staticErr = newUneditableError("Traefik may read its configuration from an artifact or a volume, at %s",
					path.Dir(candidate))
			}
		}
	}

	if c.staticErr != nil {
		c.readErrs = append(c.readErrs, c.staticErr)
	}
	if len(flags.Root().Children) > 0 || flags.IsPartial() {
		c.static = &source{flags, "Traefik's command line", -1}
		return nil
	}
	args = nil
	for _, name := range slices.Sorted(maps.Keys(c.process.Env)) {
		if setting, ok := strings.CutPrefix(strings.ToLower(name), "traefik_"); ok {
			args = append(args, "--"+strings.ReplaceAll(setting, "_", ".")+"="+c.process.Env[name])
		}
	}
	if len(args) == 0 {
		return cmp.Or(c.staticErr, newUneditableError("the job contains no configuration for Traefik"))
	}
	if flags, err = document.ParseFlags(args, c.lookupVariable); err != nil {
		return newUneditableError("Traefik's environment %v", err)
	}
	c.static = &source{flags, "Traefik's environment", -1}
	c.staticErr = newUneditableError("Traefik is configured by environment variables")
	return nil
}

func (c *config) loadStaticFile(name string) (err error) {
	i := c.findFileIndex(name)
	if i < 0 {
		return c.newExternalFileError("configuration file", name)
	}
	c.static, err = c.parseFile(i, name)
	return err
}

func (c *config) loadDynamic() {
	c.dynamic = nil
	c.dynamicErr = nil
	c.index = nil
	root := c.static.Root()
	name, isDirectory := c.getFileProviderPath()
	switch {
	case !document.IsKnown(name) || isComputed(root, "providers") || isComputed(root, "providers", "file"):
		c.dynamicErr = newUneditableError("the path of Traefik's file provider is known only when the task starts")
	case name == "":
	case isDirectory && c.findFileIndex(name) >= 0:
		c.dynamicErr = newUneditableError("Traefik's dynamic configuration directory, %s, is a file", name)
	case isDirectory:
		c.loadDirectory(name)
		// If the job renders files into the directory, assume that an artifact unpacked in an ancestor is the Traefik
		// binary.
		hasExternalFiles := slices.ContainsFunc(c.process.ExternalPaths, func(p string) bool {
			return isWithinDirectory(p, name) && (path.Ext(p) == "" || p == name || hasDynamicConfigExtension(p))
		})
		if hasExternalFiles || c.dynamicErr == nil && len(c.dynamic) == 0 && (c.isExternalPath(name) || !isWithinDirectory(name, taskDir)) {
			c.dynamicErr = c.newExternalFileError("dynamic configuration directory", name)
		}
	case c.findFileIndex(name) >= 0:
		c.loadDynamicFile(c.findFileIndex(name), name)
	default:
		c.dynamicErr = c.newExternalFileError("dynamic configuration file", name)
	}
}

func (c *config) loadDirectory(dir string) {
	fileCount, size := 0, 0
	for i, f := range c.process.Files {
		pathIndex := slices.IndexFunc(f.Paths, func(p string) bool { return isWithinDirectory(p, dir) && hasDynamicConfigExtension(p) })
		if pathIndex < 0 {
			continue
		}
		if fileCount++; fileCount > maxDynamicFiles {
			c.dynamic = nil
			c.dynamicErr = newUneditableError("Traefik's dynamic configuration directory, %s, has more than the limit of %d files",
				dir, maxDynamicFiles)
			return
		}
		if size += c.loadDynamicFile(i, f.Paths[pathIndex]); size > document.MaxSize {
			c.dynamic = nil
			c.dynamicErr = newUneditableError("Traefik's dynamic configuration directory, %s, %v", dir, document.ErrTooLarge)
			return
		}
	}
}

// loadDynamicFile parses Process.Files[i] and returns the bytes that count against the directory's size limit.
func (c *config) loadDynamicFile(i int, name string) (size int) {
	s := c.static
	if s.fileIndex != i {
		var err error
		// Traefik renders these files as Go templates after Nomad's template pass.
		if s, err = c.parseFile(i, name, document.DefaultDelimiters); err != nil {
			c.dynamicErr = err
			c.readErrs = append(c.readErrs, err)
			return len(c.process.Files[i].Text)
		}
	}
	c.dynamic = append(c.dynamic, s)
	for _, protocol := range protocols {
		if s.IsPartial() || isComputed(s.Root(), string(protocol)) || isComputed(s.Root(), string(protocol), routersTable) {
			c.dynamicErr = newUneditableError("%s %v", s.name, document.ErrPartial)
		}
	}
	return s.Size()
}

// getFileProviderPath returns the absolute directory or filename of the file provider, or "" if neither is set.
func (c *config) getFileProviderPath() (name string, isDirectory bool) {
	for _, field := range []string{"directory", "filename"} {
		if name := c.static.Root().Find("providers", "file", field).Text(); name != "" {
			return toAbsolutePath(name), field == "directory"
		}
	}
	return "", false
}

func (c *config) parseFile(i int, name string, laterPasses ...document.Delimiters) (*source, error) {
	f := c.process.Files[i]
	format := document.YAML
	switch strings.ToLower(path.Ext(name)) {
	case ".toml":
		format = document.TOML
	case ".yaml", ".yml", ".json":
	default:
		return nil, newUneditableError("%s does not have a TOML or YAML file extension", name)
	}
	nomadDelimiters := document.Delimiters{
		Left:  cmp.Or(f.LeftDelim, document.DefaultDelimiters.Left),
		Right: cmp.Or(f.RightDelim, document.DefaultDelimiters.Right),
	}
	doc, err := document.Parse(f.Text, format, c.lookupVariable, append([]document.Delimiters{nomadDelimiters}, laterPasses...)...)
	if err != nil {
		return nil, newUneditableError("%s %v", name, err)
	}
	return &source{doc, name, i}, nil
}

func (c *config) lookupVariable(name string) (string, bool) {
	rawValue, ok := c.process.Env[name]
	if !ok {
		return c.lookupNomadVariable(name)
	}
	if _, ok := c.env[name]; !ok {
		c.env[name] = document.Expand(rawValue, c.lookupNomadVariable)
	}
	return c.env[name], true
}

func (c *config) lookupNomadVariable(name string) (string, bool) {
	if name == taskDirVariable {
		return taskDir, true
	}
	value, ok := c.process.Vars[name]
	return value, ok
}

func (c *config) getenv(name string) string {
	value, _ := c.lookupVariable(name)
	return value
}

func (c *config) findFileIndex(name string) int {
	return slices.IndexFunc(c.process.Files, func(f File) bool { return slices.Contains(f.Paths, name) })
}

func (c *config) isExternalPath(name string) bool {
	return slices.ContainsFunc(c.process.ExternalPaths, func(p string) bool { return isWithinDirectory(name, p) })
}

func (c *config) newExternalFileError(description, name string) error {
	overlaps := func(p string) bool { return isWithinDirectory(name, p) || isWithinDirectory(p, name) }
	if slices.ContainsFunc(c.process.ExternalPaths, overlaps) {
		return newUneditableError("Traefik's %s, %s, comes from an artifact or a volume", description, name)
	}
	return newUneditableError("Traefik's %s, %s, does not come from the job's templates", description, name)
}

// isComputed reports whether a template action generates the value at fields, where a table is expected.
func isComputed(root *document.Node, fields ...string) bool {
	return !document.IsKnown(root.Find(fields...).Text())
}

func toAbsolutePath(name string) string { return path.Join("/", name) }

// isWithinDirectory reports whether name is dir or a descendant of dir.
func isWithinDirectory(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

func hasDynamicConfigExtension(name string) bool {
	return slices.Contains([]string{".toml", ".yaml", ".yml"}, strings.ToLower(path.Ext(name)))
}
