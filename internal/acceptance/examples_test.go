package acceptance

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/tf"
)

func TestAccExamples_FormatAndValidate(t *testing.T) {
	t.Parallel()
	root := getRepositoryPath(t, "examples")
	fixture.NewWorkspace(t).Run("fmt", "-check", "-diff", "-recursive", root)

	examples := os.DirFS(root)
	var dirs []string
	fixture.NoError(t, fs.WalkDir(examples, ".", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".tf" && !slices.Contains(dirs, path.Dir(name)) {
			dirs = append(dirs, path.Dir(name))
		}
		return err
	}))
	if !slices.Contains(dirs, "demo") {
		t.Fatalf("got example directories %q, expected them to include demo", dirs)
	}

	for _, dir := range dirs {
		t.Run(dir, func(t *testing.T) {
			t.Parallel()
			// Copy all examples, because one may use another as a module.
			w := fixture.NewWorkspace(t)
			fixture.NoError(t, os.CopyFS(w.Dir, examples))
			w.Dir = filepath.Join(w.Dir, dir)
			w.CLI = fixture.RequireProgram(t, program.TerraformWithQuery) // Needed for import by identity.

			var config []byte
			files, err := fs.Glob(examples, dir+"/*.tf")
			fixture.NoError(t, err)
			for _, file := range files {
				text, err := fs.ReadFile(examples, file)
				fixture.NoError(t, err)
				config = append(config, text...)
			}
			// Snippets for the documentation omit required_providers.
			if !bytes.Contains(config, []byte("required_providers")) {
				fixture.NoError(t, w.WriteFile("required.tf", tf.RequiredProviders))
			}
			if bytes.Contains(config, []byte(`module "`)) {
				w.Run("get")
			}
			w.Run("validate")
		})
	}
}
