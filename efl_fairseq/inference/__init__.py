"""From texts to scores to labels. No fairseq import, so prediction starts quickly."""
