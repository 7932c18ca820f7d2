# The stand-ins for cuBLAS and cuBLASLt; sim.mk includes this.
SIM_CUBLAS := tests/sim/cublas
$(SIM_STANDIN)/$(SIM_CUBLAS)/launch.o: $(BUILD)/ptx/$(SIM_CUBLAS)/gemm.ptx.inc
$(BUILD)/ptx/$(SIM_CUBLAS)/gemm.ptx: $(SIM_CUBLAS)/problem.h

cublas_names = sed -nE 's/(^|.*CUBLASWINAPI )(cublas\w+)\(.*/NAME(\2)/p' $^ | sort -u >$@

$(SIM_GENERATED)/libcublas.names: $(CUDA_INCLUDE)/cublas_api.h
	@mkdir -p $(@D)
	$(cublas_names)

$(SIM_GENERATED)/libcublasLt.names: $(CUDA_INCLUDE)/cublasLt.h
	@mkdir -p $(@D)
	$(cublas_names)

$(foreach major,12 13,\
	$(eval $(call sim_standin,libcublas,$(major),$(SIM_CUBLAS)/blas.c $(SIM_CUBLAS)/launch.c))\
	$(eval $(call sim_standin,libcublasLt,$(major),$(SIM_CUBLAS)/lt.c $(SIM_CUBLAS)/launch.c)))
