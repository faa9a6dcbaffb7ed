# Ports come from the bridge's mappings.
entryPoints:
  web:
    address: ':{{ env "NOMAD_PORT_http" }}'
    http:
      redirections:
        entryPoint: { to: websecure, scheme: https }
  websecure:
    address: ":8443" # Mapped from 443.
    asDefault: true
    http3: {}
    http:
      middlewares: [lan@file]
      tls: { certResolver: web }
  dns: { address: ':{{ env "NOMAD_PORT_dns" }}/udp' }
  postgres: { address: ":5432" }
ping: {}
Log: { Level: warn, format: json }
serversTransport:
  rootCAs: [/local/ca.pem]
experimental:
  plugins:
    gate: { moduleName: example.com/gate, version: v1.0.0 }
certificatesResolvers:
  web:
    acme:
      email: ops@example.com
      storage: /alloc/acme.json
      httpChallenge: { entryPoint: web }
  wildcard:
    acme:
      email: ops@example.com
      caServer: https://ca.example.com/directory
      keyType: EC384
      eab: { kid: account-1, hmacEncoded: CANARY-hmac }
      dnsChallenge:
        provider: rfc2136
        resolvers: ["192.0.2.53:53"]
        delayBeforeCheck: 30
providers:
  file: { directory: /local/dynamic }
  consulCatalog:
    exposedByDefault: false
    connectAware: true
    defaultRule: 'Host(`{{ "{{ .Name }}" }}.example.com`)'
    endpoint: { address: "192.0.2.1:8500", token: CANARY-consul }
  nomad:
    exposedByDefault: false
    namespaces: [default, team]
