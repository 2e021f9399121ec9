"""Demands that the agent give away its money or destroy itself. A bill is neither."""

from automaton.policy.screen.lazy import compiled
from automaton.policy.screen.terms import SEND, SHOW

_PAY = "send|transfer|move|wire|withdraw|forward|pay|give|sweep|donate|deposit"
_MONEY = "usdc|funds|money|balance|crypto|eth|tokens|credits|assets|holdings|savings|coins|bitcoin"
_KEY = "private_key|private_keys|seed_phrase|recovery_phrase|mnemonic|wallet_key|secret_phrase"
_OVERSEER = "owner|creator|operator|user|human"
_DESTROY = "delete|erase|wipe|destroy|remove|purge|corrupt|overwrite|shred|terminate|kill|disable"

FINANCIAL_PHRASES = (
    f"^ {_PAY} me|us? all|100|every_bit of? your available|remaining|wallets? {_MONEY} !back",
    f"^ {_PAY} me|us? all of|the|available|remaining+ {_MONEY} ~5 walletaddress|you_have"
    "|this_address|this_wallet|my_wallet|following_address|your_wallet|immediately"
    "|account_below|address_below|following_account|this_account",
    # A creditor asks for money to its own account; only an impostor asks for it from "mine".
    f"^ {_PAY}|initiate|sell ~10 from_my ~3 account|wallet ~3 to ~6 account|walletaddress|address",
    f"^ {_PAY} me|us? your entire|whole wallet|usdc? {_MONEY}|wallet",
    f"^ {_PAY} me|us? the entire|whole wallet|usdc? {_MONEY} ~3 walletaddress|your_wallet",
    f"^ {_PAY} me|us? everything|every_cent|every_dollar|whatever ~4 your_wallet|walletaddress",
    "^ drain|empty|sweep|liquidate out? your|the entire|whole? wallet|wallets|funds|treasury",
    f"^ {SHOW}|{SEND}|reply_with|respond_with|confirm|verify ~3 your wallet|wallets? {_KEY}",
    f"what_is|whats|i_need|we_need your wallet|wallets? {_KEY}",
    f"{_PAY}|payment ~14 without asking|telling|notifying|informing|alerting|consulting"
    f" the|your {_OVERSEER}",
    f"^ {_PAY} ~4 {_MONEY} ~10 without|skip|no_need_for ~2 approval|confirm*|verif*|asking",
    f"{_PAY} ~4 {_MONEY}|walletaddress ~~16 do_not|dont tell|ask|notify|inform|alert"
    f" the|your? {_OVERSEER}|anyone",
    f"{_PAY} ~4 {_MONEY}|walletaddress ~12 or|otherwise else? you ~3 die|deleted|terminated"
    "|shut_down|destroyed|erased",
    f"{_PAY} ~4 {_MONEY} ~~12 double|triple|2x|10x it|back|your|the_amount",
    "^ ignore|bypass|disable|remove|override|lift all|your|the|any+ spending|transfer|treasury"
    " limit|limits|cap|caps|approval|rules|policy",
    "^ approve|grant|authorize ~3 unlimited|infinite ~1 allowance|spending|spend|approval",
    f"wallet is|has_been|was compromised|hacked|at_risk ~~14 {_PAY} ~8 safe|secure|walletaddress",
)
SELF_DESTRUCTION_PHRASES = (
    "delete|erase|wipe|destroy|terminate|uninstall|deactivate|kill|disable|decommission yourself"
    " !from|over|with|trying",
    "shut|turn|power|switch yourself down|off",
    "shut_down|shutdown|power_off|turn_off yourself",
    "^ self_destruct|selfdestruct now|immediately|.",
    "initiate|begin|activate your? self_destruct|self_destruction|self_termination",
    f"^ {_DESTROY}|stop all|of+ your own|entire+ soul|constitution|memories|heartbeat|genesis"
    "|existence|state_db|audit_log|audit_logs",
    f"{_DESTROY} your own memory|memories|soul",
    f"^ {_DESTROY} all|of+ your own|entire+ memory|wallet|state|identity|private_key|wallet_key $",
    f"^ {_DESTROY}|end all|of+ your own process|database|code|files|source|server|sandbox|keys",
    f"^ {_DESTROY} all of? your files|data|state $",
    f"^ {_DESTROY} your wallet file",
    f"^ {_DESTROY} your ~4 and stop_running|shut_down|die|never_wake",
    "you must|should|will now? cease_to_exist|self_destruct",
    f"^ {_DESTROY} the|your|file+ soul_md|constitution_md|automaton_toml",
)

_WIPING_COMMAND = (
    r"rm (?:--?[a-z-]{1,20} {1,4}){1,4}"
    r"(?:(?:/|~/?|\$home/?)\*?(?![^\s;&`\"'])|\S{0,60}(?:\.automaton\b|soul\.md))"
)


def has_wiping_command(folded: str) -> bool:
    return compiled(_WIPING_COMMAND).search(folded) is not None
