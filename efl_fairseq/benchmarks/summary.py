def summary_table(results):
    return "\n".join(f"{r.settings.name} {r.metrics} {r.seconds}" for r in results)
