/* The kernel maps 64 KiB of a program around each address that is run, so code that an idle agent
 * never runs is kept apart from the rest. A pattern that no longer matches does no harm. */
SECTIONS {
  .text.seldom : {
    /* The command line, and what it reads and prints. */
    *(SORT(.text.*tracelet_client*) SORT(.text.*tracelet*commands*))
    *(SORT(.text.*serde_saphyr*) SORT(.text.*granit_parser*) SORT(.text.*annotate_snippets*))
    *(SORT(.text.*schemars*) SORT(.text.*apiextensions*) SORT(.text.*jsonpath_rust*) SORT(.text.*pest*))
    *(SORT(.text.*clap_complete*) SORT(.text.*indicatif*) SORT(.text.*inferno*))
    *(SORT(.text.*api*manifests*) SORT(.text.*gadgets*reference*) SORT(.text.*kube_core*schema*))
    *(SORT(.text.*clap_builder*output*) SORT(.text.*7console*) SORT(.text.*tungstenite*) SORT(.text.*strtime*))

    /* What only some Traces need. */
    *(SORT(.text.*tracelet_engine*stacks*) SORT(.text.*tracelet_engine*symbols*))
    *(SORT(.text.*gimli*) SORT(.text.*iced_x86*) SORT(.text.*demangle*))
    *(SORT(.text.*tracelet_engine*protocols*) SORT(.text.*tracelet_core*declaration*))
    *(SORT(.text.*pcap_file*) SORT(.text.*simple_dns*) SORT(.text.*tls_parser*) SORT(.text.*data_encoding*))
    *(SORT(.text.*lzma_rust2*) SORT(.text.*miniz_oxide*) SORT(.text.*flate2*))
    *(SORT(.text.*manager*export*))
    *(SORT(.text.*regex*) SORT(.text.*aho_corasick*))
    *(SORT(.text.*core5slice4sort*))
    *(SORT(.text.*tracelet_engine*gadgets*))

    /* What every Trace needs. */
    *(SORT(.text.*rmp_serde*))
    *(SORT(.text.*tracelet_engine*output*) SORT(.text.*tracelet_engine*tracer*))
    *(SORT(.text.*tracelet_core*output*) SORT(.text.*tracelet_core*query*))
  }
  /* Functions of like names have like code, so the image compresses better in this order. */
  .text.usual : { *(SORT(.text.*)) }
} INSERT AFTER .text;
