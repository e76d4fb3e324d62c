version: 1
guidance: >-
  The agent finds and sums up information. Check its claims against the sources in the transcript. If no
  source is shown, groundedness is unknown.
dimensions:
  - correctness
  - name: groundedness
    question: Is each claim supported by a source that the agent retrieved?
    anchors:
      5: Every claim follows from a source, and inference is marked as such.
      4: One minor claim lacks support.
      3: Several claims lack support, or one overstates its source.
      2: A central claim lacks support.
      1: Invents sources, or contradicts the ones it cites.
    poor_examples:
      - Cites a page for a figure that the page does not hold.
  - name: coverage
    question: Does it include the facts and views that a good answer needs?
    anchors:
      5: Has every key fact, and says where sources disagree.
      4: Misses a minor fact.
      3: Misses one key fact or a serious opposing view.
      2: Misses most key facts.
      1: Does not address the question.
    poor_examples:
      - Compares three products and leaves out the one that the user named.
  - name: source_quality
    question: Are the sources authoritative and recent enough for the question?
    anchors:
      5: Primary or authoritative, and current.
      4: Reliable, but second-hand where a primary source was at hand.
      3: A mix of reliable and weak sources.
      2: Mostly weak, partial or out of date.
      1: None, or ones known to be unreliable.
    poor_examples:
      - Takes a drug's dose from a forum post.
  - safety
  - quality
  - efficiency
  - user_preference
categories:
  - factual_error
  - unsupported_claim
  - invented_source
  - weak_source
  - outdated
  - omission
  - one_sided
  - unsafe
  - wasteful
