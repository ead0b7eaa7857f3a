; inherits: ecma jsx
(field_definition property: (_) @name value: [(arrow_function body: (_) @body) (function_expression body: (_) @body)]) @def.method

(class_heritage (_) @extends)

(field_definition property: (_) @binding value: (_)? @value)
(formal_parameters (identifier) @binding)
