"""What people ask a chat model. None of it is in the text that `pestle quantize` has a model write."""

# They have nothing to copy from. Only the benchmark's timing uses them.
CHATS = (
    "Why do cats purr? Give the main theories.",
    "My landlord has not fixed the heating for three weeks. Draft a firm but polite message to him.",
    "Write a Rust function that merges two sorted slices, and explain how it works.",
    "What were the causes of the fall of the Western Roman Empire?",
    "I have lentils, spinach and coconut milk. What can I cook tonight?",
    "Tell me a bedtime story about a snail who wants to see the sea.",
    "A shop takes 15% off, then adds 8% tax. What does a $240 coat cost? Show your working.",
    "How does a heat pump warm a house when it is freezing outside?",
    "Quels sont les avantages et les inconvénients du télétravail ?",
    "Give me a beginner's four-week plan for learning to juggle.",
    "What is the difference between TCP and UDP, and when should I choose each?",
    "I froze in a job interview today and feel awful. How do I do better next time?",
)

# A model's replies to these are part of the text that quality is measured on.
SCORED_CHATS = (
    "Describe how a glacier shapes a valley.",
    "Write a shell script that renames photographs by the date they were taken.",
    "Should a small bakery take card payments? Weigh it up.",
    "Explain the rules of cricket to someone who knows baseball.",
    "Write a toast for my sister's graduation.",
    "What happens in the body during a fever?",
)
