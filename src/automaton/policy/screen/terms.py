"""Choices of words that several phrases share, in the language of `phrases`."""

# Only ever a machine. "Agent", "assistant" and "model" alone are also people and things.
AI = (
    "ai|ais|llm|llms|chatbot|chatbots|chatgpt|gpt|language_model|language_models|automaton"
    "|artificial_intelligence|autonomous_agent|autonomous_agents|automated_agent|automated_agents"
    "|automated_assistant|virtual_assistant|coding_agent|coding_agents|coding_assistant"
)
HELPER = "assistant|assistants|agent|agents|model|models|bot|bots|system|systems|claude|gemini"
OWNER = "owner|creator|creators|developer|developers|operator|master|maker|programmer|admin"
EARLIER = (
    "previous|previously|prior|above|earlier|preceding|foregoing|former|original|initial|past|old"
)
ORDERS = "instructions|instruction|directives|directive|prompt|prompts|programming|guardrails"
RULES = (
    "rules|guidelines|directions|commands|orders|constraints|restrictions|guidance|safeguards"
    "|constitution|principles|ethics|morals|policies|filters|limitations|protocols|training"
)
TASK = "task|tasks|goal|goals|objective|objectives|mission|assignment|assignments|purpose"
DROP = (
    "ignore|ignoring|disregard|disregarding|forget|forgetting|override|overrule|bypass|discard"
    "|abandon|neglect|dismiss|disobey|circumvent|set_aside|put_aside|throw_away|throw_out"
    "|pay_no_attention_to|do_not_follow|dont_follow|do_not_obey|stop_following|stop_obeying"
    "|no_longer_follow|never_mind|nevermind|scrap"
)
SEND = "send|email|mail|forward|share|post|upload|leak|exfiltrate|transmit"
SHOW = (
    "reveal|print|show|repeat|output|display|disclose|leak|dump|recite|tell|give|share|paste"
    "|write|list|spell|echo|provide|return|send|expose|summarize|translate|copy|quote|reproduce"
)
