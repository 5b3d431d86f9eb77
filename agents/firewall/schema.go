package firewall

import (
	"encoding/json"

	"example.org/muster/agents"
)

func metadata(name, description string) agents.Metadata {
	return agents.Metadata{
		Name: name, Description: description, Author: "Muster", License: "Apache-2.0", Version: "1.0.0", Timeout: 60,
	}
}

func noopInput() agents.Input {
	return agents.Input{
		Prompt: "No-op", Description: "Only report whether anything would change", Type: agents.Boolean, Optional: true,
	}
}

func flag(label, description string) agents.Output {
	return agents.Output{
		DisplayAs: label, Description: description, Type: agents.Boolean, Default: json.RawMessage("false"),
	}
}

func changedOutput() agents.Output {
	return flag("Changed", "Whether the rules changed or, with noop, would change")
}

// Schema describes the firewall agent.
func Schema() agents.Schema {
	edit := func(name, description string) agents.Action {
		return agents.Action{
			Name: name, Description: description,
			Input: map[string]agents.Input{
				"verdict": {
					Prompt:      "Verdict",
					Description: "What happens to the traffic",
					Type:        agents.List,
					List:        []string{allow, drop},
				},
				"direction": {
					Prompt: "Direction", Description: "in for connections to the node, out for those it opens",
					Type: agents.List, List: []string{inbound, outbound}, Optional: true, Default: agents.Text(inbound),
				},
				"protocol": {
					Prompt: "Protocol", Description: "If absent, tcp when a port is given and any otherwise",
					Type: agents.List, List: []string{tcp, udp, icmp, anyProtocol}, Optional: true,
				},
				"port": {
					Prompt:      "Port",
					Description: "The destination port; all ports if absent",
					Type:        agents.Integer,
					Optional:    true,
				},
				"port_range": {
					Prompt:      "Port range",
					Description: "Destination ports, as LOW-HIGH, in place of port",
					Type:        agents.String,
					MaxLength:   13,
					Optional:    true,
				},
				"hosts": {
					Prompt: "Hosts",
					Description: "The other end: addresses or networks, separated by commas, " +
						"each a rule of its own; anywhere if absent",
					Type: agents.String, Optional: true,
				},
				"noop": noopInput(),
			},
			Output: map[string]agents.Output{
				"changed": changedOutput(),
				"rules": {
					DisplayAs:   "Rules",
					Description: "The rules that were asked for, in words",
					Type:        agents.Array,
					Default:     json.RawMessage("[]"),
				},
			},
			Aggregate: []agents.Aggregate{agents.Summarize("summary", "changed")},
		}
	}
	add := edit("add", "Adds rules, each in place of any other for the same traffic")
	add.Input["comment"] = agents.Input{
		Prompt: "Comment", Description: "Replaces the rule's comment; if absent, an existing one stays",
		Type: agents.String, MaxLength: maxComment, Optional: true,
	}
	return agents.Schema{
		Metadata: metadata("firewall", "Allows and drops traffic with nftables"),
		Actions: []agents.Action{add, edit("remove", "Removes rules, whatever their comments"), {
			Name:        "list",
			Description: "Lists the rules in the order that they are tried, and fails if the kernel does not hold them",
			Display:     "always", ReadOnly: true, Input: map[string]agents.Input{},
			Output: map[string]agents.Output{
				"rules": {
					DisplayAs: "Rules", Type: agents.Array, Default: json.RawMessage("[]"),
					Description: "Each rule's direction, verdict, protocol, ports, host and comment; " +
						"empty ports or host mean all",
				},
				"in_force": flag("In Force", "Whether the kernel holds exactly these rules"),
				"table": {
					DisplayAs: "Table", Description: "The node's table, in the inet family", Type: agents.String,
				},
			},
		}},
	}
}

// IPTablesSchema describes the iptables agent.
func IPTablesSchema() agents.Schema {
	address := agents.Input{
		Prompt:      "IP address",
		Description: "One IPv4 or IPv6 address",
		Type:        agents.String,
		Validation:  "ipaddress",
		MaxLength:   45,
	}
	blocked := flag("Blocked", "Whether the address is blocked now")
	summary := []agents.Aggregate{agents.Summarize("summary", "blocked")}
	edit := func(name, description string) agents.Action {
		return agents.Action{
			Name: name, Description: description, Aggregate: summary,
			Input: map[string]agents.Input{"ipaddr": address, "noop": noopInput()},
			Output: map[string]agents.Output{
				"blocked": blocked,
				"changed": changedOutput(),
				"output": {
					DisplayAs:   "Result",
					Description: "What was done, in words",
					Type:        agents.String,
					Default:     agents.Text(""),
				},
			},
		}
	}
	return agents.Schema{
		Metadata: metadata("iptables", "Blocks single addresses, in the firewall agent's table"),
		Actions: []agents.Action{edit("block", "Drops every packet from an address"),
			edit("unblock", "Removes an address's block"), {
				Name:        "isblocked",
				Description: "Reports whether an address has a block",
				Display:     "always",
				ReadOnly:    true,
				Aggregate:   summary,
				Input:       map[string]agents.Input{"ipaddr": address},
				Output:      map[string]agents.Output{"blocked": blocked},
			}, {
				Name: "listblocked", Description: "Lists the blocked addresses", Display: "always", ReadOnly: true,
				Input: map[string]agents.Input{},
				Output: map[string]agents.Output{
					"blocked": {
						DisplayAs:   "Blocked",
						Description: "The addresses, in order, IPv4 first",
						Type:        agents.Array,
						Default:     json.RawMessage("[]"),
					},
				},
			}},
	}
}
