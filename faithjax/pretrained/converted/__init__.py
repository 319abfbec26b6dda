"""Models that CTranslate2 has converted from fairseq, OpenNMT, Eole, Marian or transformers."""
