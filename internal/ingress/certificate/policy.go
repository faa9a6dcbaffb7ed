package certificate

import "fmt"

// Policy returns the Nomad ACL policy that the tasks of job need to read its certificates, and to request them from issuers.
func Policy(job, namespace string) string {
	return fmt.Sprintf(`namespace %q {
  variables {
    path "%s*" {
      capabilities = ["read", "list"]
    }

    path "%s*" {
      capabilities = ["read", "write"]
    }
  }
}`, namespace, Prefix(job), RequestPrefix(job))
}
