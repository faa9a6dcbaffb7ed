# The least Consul policy for every resource but consul_join, and for the data source. All work
# without it, but then wait for a fixed time instead of for health checks, and a plan warns that it
# could not look at Consul.

# The health checks of each Traefik; the instances, intentions and resolvers of each destination;
# and whether a new name is free. Consul hides a service that the token cannot read, which then
# looks the same as one that does not exist.
service_prefix "" {
  policy = "read"
}

# Consul also hides all that runs on a node that the token cannot read.
node_prefix "" {
  policy = "read"
}
