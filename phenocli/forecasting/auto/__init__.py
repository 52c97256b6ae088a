"""The default method: process models, a learnt correction, and what each site usually does."""
