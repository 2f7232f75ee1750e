"""The server under many clients, beside batched decoding in CTranslate2 and llama.cpp."""
