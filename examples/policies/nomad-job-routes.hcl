# What the tasks of the job "ingress" need once a pool's routes exceed one variable. Attach it to the job, not to a token.

namespace "default" {
  variables {
    path "ingress/pools/ingress/*" {
      capabilities = ["read"]
    }
  }
}
