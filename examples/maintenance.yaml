# Reboots Nodes two at a time. A Node takes part if it has the label cloud.sap/maintenance-profile=reboot.
# An agent on the Node sets example.com/reboot-needed, waits for example.com/reboot-now, reboots, and
# removes example.com/reboot-needed.
intervals:
  requeue: 30s
dashboard:
  labelFilter: [topology.kubernetes.io/zone]
instances:
  check:
  - type: hasLabel
    name: reboot_needed
    config: {key: example.com/reboot-needed}
  - type: maxMaintenance
    name: has_room
    config: {max: 2}
  - type: condition
    name: ready
    config: {type: Ready, status: "True"}
  trigger:
  - type: eviction
    name: drain
    config: {action: drain}
  - type: eviction
    name: uncordon
    config: {action: uncordon}
  - type: alterLabel
    name: allow_reboot
    config: {key: example.com/reboot-now, value: "true"}
  - type: alterLabel
    name: forbid_reboot
    config: {key: example.com/reboot-now, remove: true}
profiles:
- name: reboot
  operational:
    transitions:
    - check: reboot_needed
      next: maintenance-required
  maintenance-required:
    transitions:
    - check: "!reboot_needed"
      next: operational
    - check: has_room
      next: in-maintenance
  in-maintenance:
    enter: drain && allow_reboot
    transitions:
    - check: "!reboot_needed && ready"
      trigger: forbid_reboot && uncordon
      next: operational
