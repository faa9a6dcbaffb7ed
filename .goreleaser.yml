# The Terraform Registry finds a release's files by these names.
version: 2
project_name: terraform-provider-ingress

builds:
  - id: provider
    binary: "{{ .ProjectName }}_v{{ .Version }}"
    goos: [linux, darwin, windows, freebsd]
    goarch: [amd64, arm64]
    # Terraform Cloud's runners need a static binary.
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - id: ingressctl
    main: ./cmd/ingressctl
    binary: ingressctl
    goos: [linux, darwin, windows, freebsd]
    goarch: [amd64, arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - id: provider
    ids: [provider]
    formats: [zip]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]
  # Not a zip, and not in the checksums, so that the Registry cannot take it for a build of the provider.
  - id: ingressctl
    ids: [ingressctl]
    formats: [tar.gz]
    name_template: "ingressctl_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]

checksum:
  ids: [provider]
  name_template: "{{ .ProjectName }}_{{ .Version }}_SHA256SUMS"
  extra_files: &manifest
    - glob: terraform-registry-manifest.json
      name_template: "{{ .ProjectName }}_{{ .Version }}_manifest.json"

signs:
  - id: provider
    artifacts: checksum
    args: &sign [--batch, --local-user, "{{ .Env.GPG_FINGERPRINT }}", --output, "${signature}", --detach-sign, "${artifact}"]
  - id: ingressctl
    artifacts: archive
    ids: [ingressctl]
    args: *sign

release:
  github: { owner: terraformprovideringress, name: terraform-provider-ingress }
  extra_files: *manifest
  prerelease: auto

snapshot:
  # No pre-release suffix: Terraform would pass over such a version unless it is asked for by name.
  version_template: "{{ incpatch .Version }}"
