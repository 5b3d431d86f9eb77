# @summary Turns a rule into a line of a policy file.
# @api private
# @param rule The rule.
# @return Its five fields, between tabs.
function muster::policy_line(Muster::Policy $rule) >> String {
  $fields = ['action', 'callers', 'actions', 'facts', 'classes'].map |$name| { $rule[$name].lest || { '*' } }
  # A comment would hide the rest of the rule's conditions. Within quotes, a # is text.
  if $fields.any |$field| { $field.regsubst(/"[^"]*"|'[^']*'/, 'x', 'G') =~ /\s#/ } {
    fail("muster: a # would start a comment in the rule ${fields}")
  }
  $fields.join("\t")
}
