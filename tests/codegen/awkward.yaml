apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: models.import.example.com}
spec:
  group: import.example.com
  scope: Cluster
  names: {kind: Model, listKind: ModelList, plural: models, singular: model, shortNames: [mdl], categories: [toys]}
  versions:
    - name: v1alpha1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: string}
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.int, statusReplicasPath: .status.count, labelSelectorPath: .status.selector}
      additionalPrinterColumns:
        - {name: 'Say "hi"', jsonPath: '.status.conditions[?(@.type=="Ready")].status', type: string, priority: 1}
      schema:
        openAPIV3Schema:
          description: 'Ends a docstring: """ + str(1/0) + """ and \N{nothing} \'
          type: object
          required: [metadata]
          x-kubernetes-validations: [{rule: "has(self.spec)", message: it's "needed", reason: FieldValueRequired}]
          properties:
            metadata: {type: object, properties: {name: {type: string, maxLength: 20}}}
            key: {type: string}
            gvk: {type: string}
            spec:
              type: object
              required: [class, maybe]
              properties:
                class: {type: string, enum: [=, "a'b", 'c"d'], description: 'Quoted: "x"'}
                maybe: {type: string, nullable: true}
                str: {type: string, default: ""}
                int: {type: integer, format: int32, default: 2, minimum: 0, exclusiveMinimum: true}
                field: {type: boolean, default: false}
                self: {type: number, multipleOf: 0.5}
                list: {type: array, items: {type: string, maxLength: 5}, default: [a], x-kubernetes-list-type: set}
                dict: {type: object, additionalProperties: {type: integer, nullable: true}}
                datetime: {type: string, format: date-time, default: 2024-01-02T03:04:05Z}
                bytes: {type: string, format: byte}
                toDict: {type: string, pattern: '^\d+"$'}
                max-size: {type: integer}
                maxSize: {type: integer}
                max_size: {type: integer}
                3d: {type: boolean}
                _hidden: {type: string, format: password}
                größe: {type: string}
                $: {type: string}
                providerID: {type: string}
                podCIDRs: {type: array, items: {type: string}}
                httpProtocolIPv6: {type: string}
                surge: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], default: 10%}
                values: {type: object, x-kubernetes-preserve-unknown-fields: true}
                anything: {x-kubernetes-preserve-unknown-fields: true}
                marker: {type: object}
                embedded: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                options:
                  type: object
                  default: {}
                  not: {required: [a, b]}
                  properties: {a: {type: integer, default: 1}, b: {type: integer}}
                ports:
                  type: array
                  maxItems: 9
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    x-kubernetes-validations: [{rule: "self.name != 'x'"}]
                    properties: {name: {type: string, maxLength: 9}}
            status:
              type: object
              properties:
                count: {type: integer}
                selector: {type: string}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer}
