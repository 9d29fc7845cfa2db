site_name: reconcilekit
strict: true
theme: readthedocs
hooks: [tools/mkdocs_hooks.py]
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            members_order: __all__
            show_root_heading: true
            show_source: false
            show_signature_annotations: true
            inherited_members: false
            merge_init_into_class: true
            extensions: [tools/reference_signatures.py]
nav:
  - Home: index.md
  - tutorial.md
  - Writing an operator: [models.md, crds.md, client.md, cache.md, reconcilers.md, children.md, references.md, watches.md, webhooks.md]
  - Testing: [testing.md, fault-exploration.md, control-plane.md]
  - Running: [command.md, shipping.md, connecting.md, production.md, troubleshooting.md, sharding.md, embedding.md, limits.md, performance.md]
  - Controller packages:
      - controllers/disruption.md
      - controllers/nodeclass.md
      - controllers/nodes.md
      - controllers/nodes-ec2.md
      - controllers/cluster.md
      - controllers/maintenance.md
      - controllers/maintenance-config.md
      - controllers/maintenance-plugins.md
      - controllers/machine.md
      - controllers/machine-providers.md
      - controllers/machine-topology.md
  - The project: [coming-from.md, compatibility.md, CHANGELOG.md, architecture.md, CONTRIBUTING.md]
  - Reference:
      - reference/model.md
      - reference/client.md
      - reference/cache.md
      - reference/runtime.md
      - reference/toolkit.md
      - reference/webhook.md
      - reference/codegen.md
      - reference/testing.md
      - reference/disruption.md
      - reference/nodeclass.md
      - reference/nodes.md
      - reference/cluster.md
      - reference/maintenance.md
      - reference/machine.md
