/* The patterns by which the known families cut a text into words. In each, a word ends wherever a letter or digit is
 * followed by white space or punctuation, and no match looks across that place. So a text may be parted there. */
#ifndef QN_DATA_TOKENIZER_WORDS_H
#define QN_DATA_TOKENIZER_WORDS_H

#define QN_CONTRACTIONS "(?i:'s|'t|'re|'ve|'m|'ll|'d)|"
#define QN_LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define QN_UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define QN_LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define QN_SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

#define QN_GPT2_WORDS "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define QN_LLAMA3_WORDS QN_CONTRACTIONS QN_LEAD "\\p{L}+|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" QN_SPACES
#define QN_QWEN2_WORDS QN_CONTRACTIONS QN_LEAD "\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|" QN_SPACES
#define QN_QWEN3_5_WORDS                                                                                               \
    QN_CONTRACTIONS QN_LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" QN_SPACES
#define QN_TEKKEN_WORDS                                                                                                \
    QN_LEAD QN_UPPER "*" QN_LOWER "+|" QN_LEAD QN_UPPER "+" QN_LOWER                                                   \
                     "*|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|" QN_SPACES

#endif
