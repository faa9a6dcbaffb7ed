package editor

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/textconfig/document"
)

// The managed file stores routes separately from the unmanaged files. It is removed with its last route.
const (
	managedFileName   = "terraform-ingress.toml"
	managedFileHeader = "# Routes of ingress_service resources. Terraform removes this file with the last of them.\n"
)

func (c *config) recordError(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *config) applyEdit(s *source, edit func() error) {
	if s == c.static && c.staticErr != nil {
		c.recordError(c.staticErr)
	}
	if c.err != nil {
		return
	}
	if err := edit(); err != nil {
		c.recordError(newUneditableError("%s %v", s.name, err))
		return
	}
	c.index = nil
	switch doc := s.Document.(type) {
	case *document.Flags:
		c.process.Args = doc.Args()
	case *document.File:
		c.process.Files[s.fileIndex].Text = doc.Text()
		if doc.Text() == "" { // Nomad rejects an empty template.
			c.process.Files[s.fileIndex].Text = "\n"
		}
	}
}

func (c *config) setValue(s *source, path []string, value *document.Node) {
	c.applyEdit(s, func() error { return s.Set(path, value) })
}

// setList sets the list at fields below n to items, or deletes it if items is empty.
func (c *config) setList(s *source, n *document.Node, fields, items []string) {
	if len(items) == 0 {
		c.deleteNode(s, n.Find(fields...))
	} else {
		c.setValue(s, n.PathTo(fields...), document.NewStringList(items...))
	}
}

func (c *config) deleteNode(s *source, n *document.Node) {
	if n != nil {
		c.applyEdit(s, func() error { return s.Delete(n.PathTo()) })
	}
}

func (c *config) renameNode(s *source, n *document.Node, name string) {
	c.applyEdit(s, func() error { return s.Rename(n.PathTo(), name) })
}

// addElement adds a router, service or middleware to s.
func (c *config) addElement(s *source, protocol Protocol, table, name string, value *document.Node) {
	c.setValue(s, append(s.Root().PathTo(string(protocol), table), name), value)
}

// findUnusedName returns name, with a suffix such as "_2" if table already contains it. Service names cannot contain an
// underscore, so the suffixed name cannot collide with one.
func (c *config) findUnusedName(protocol Protocol, table, name string) string {
	candidate := name
	for i := 2; c.findElement(protocol, table, candidate).Node != nil; i++ {
		candidate = name + "_" + strconv.Itoa(i)
	}
	return candidate
}

func (c *config) result() (Process, error) {
	if c.err != nil {
		return Process{}, c.err
	}
	return c.process, nil
}

// selectRouterFile returns the file to which a new router is added. If the file provider uses a directory, it creates
// the managed file there when possible, so that unmanaged files are not modified.
func (c *config) selectRouterFile(protocol Protocol) *source {
	c.recordError(c.dynamicErr)
	provider := c.static.Root().Find("providers", "file")
	if provider.Find("filename").HasConditionalPart() || provider.Find("directory").HasConditionalPart() {
		c.recordError(newUneditableError("%s sets the file provider inside a template loop or condition", c.static.name))
	}
	name, isDirectory := c.getFileProviderPath()
	// An empty table prevents the entire directory from loading, so prefer a file that has one: the route may populate
	// it.
	emptyTableIndex := slices.IndexFunc(c.dynamic, func(s *source) bool { return s.findEmptyTable() != "" })
	switch {
	case c.err != nil:
	case emptyTableIndex >= 0:
		return c.dynamic[emptyTableIndex]
	case name == "":
		name = path.Join(taskDir, managedFileName)
		c.setValue(c.static, c.static.Root().PathTo("providers", "file", "filename"), newTaskDirPath(managedFileName))
		c.addManagedFile(name)
	case isDirectory && isWithinDirectory(name, taskDir):
		name = path.Join(name, managedFileName)
		c.addManagedFile(name)
	}
	if c.err != nil || len(c.dynamic) == 0 {
		c.recordError(c.newExternalFileError("dynamic configuration file", name))
		return nil
	}
	for _, isPreferred := range []func(*source) bool{
		func(s *source) bool { return s.name == name },
		func(s *source) bool {
			return len(s.Root().Entries(string(protocol), routersTable)) > 0 && !s.Root().HasConditionalPart()
		},
		func(s *source) bool { return s != c.static && !s.Root().HasConditionalPart() },
	} {
		if i := slices.IndexFunc(c.dynamic, isPreferred); i >= 0 {
			return c.dynamic[i]
		}
	}
	return c.dynamic[0]
}

func (c *config) addManagedFile(name string) {
	if c.findFileIndex(name) < 0 {
		c.process.Files = append(c.process.Files, File{Paths: []string{name}, Text: managedFileHeader})
	}
	c.loadDynamic()
}

// removeManagedFileIfEmpty reverts selectRouterFile if the managed file contains only its header. It must be the last
// edit, because it invalidates file indexes.
func (c *config) removeManagedFileIfEmpty() {
	for _, s := range c.dynamic {
		if path.Base(s.name) != managedFileName ||
			strings.TrimSpace(c.process.Files[s.fileIndex].Text) != strings.TrimSpace(managedFileHeader) {
			continue
		}
		if _, isDirectory := c.getFileProviderPath(); !isDirectory {
			c.deleteNode(c.static, c.static.Root().Find("providers", "file", "filename"))
		}
		c.process.Files = slices.Delete(c.process.Files, s.fileIndex, s.fileIndex+1)
		return
	}
}

// newTaskDirPath returns the path of name relative to NOMAD_TASK_DIR, because under raw_exec that directory is not
// /local.
func newTaskDirPath(name string) *document.Node {
	return document.NewVariable(taskDirVariable, taskDir, "/"+name)
}
