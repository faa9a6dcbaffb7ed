# The least Consul policy for consul_join. A client that reaches no server, or a server that has
# never had a leader, cannot look a token up. For a first LAN join use the agent's agent_recovery
# token, which has these same rights on that agent.

# To join and to leave. Narrow the prefix to the node names of the agents that Terraform joins.
agent_prefix "" {
  policy = "write"
}

# To see the whole member list, and the agent in the catalog. Consul hides the nodes that a token
# cannot read.
node_prefix "" {
  policy = "read"
}
